"""A lure on a screen: its look, the messages to and from the display, and its driver."""
