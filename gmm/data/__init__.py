"""What cells and columns mean, where rows live, and which of them are independent."""
