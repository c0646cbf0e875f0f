"""From image and PEX targets to the requests that build them."""
