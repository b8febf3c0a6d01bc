"""The program in the courier's image, where it is the package `courier`. Pawl itself never imports it."""
