"""A build's options, in each form that a user may give them, and the plan that is made of them."""
