"""Live measurements of Pawl on the stock profile, among bystanders."""
