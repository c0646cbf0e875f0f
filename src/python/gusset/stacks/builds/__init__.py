"""Building wheels from source trees."""
