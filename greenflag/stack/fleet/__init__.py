"""What the hardware is, where runners live, and the arithmetic on both."""
