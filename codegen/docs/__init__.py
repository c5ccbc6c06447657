"""Pages about ops, and the site that shows them."""
