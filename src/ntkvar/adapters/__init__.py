"""Users' modules and inputs: drawing, copying, checking and calling them."""
