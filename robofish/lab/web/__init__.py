"""The pages that a rig serves: who may open them, and the display of a lure on a screen."""
