"""The program in the shop's image, where it is the package `shop`. Pawl itself never imports it."""
