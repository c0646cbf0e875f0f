"""Real libraries' models with random weights, in tiny and full sizes. They download nothing."""
