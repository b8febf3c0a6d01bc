"""Measurements that anyone can rerun. The product never imports them."""
