"""Tests Pawl's safety properties from outside, without trusting what Pawl reports."""
