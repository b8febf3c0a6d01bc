"""An optional language model as an adviser. It sees redacted evidence, can only read, and code checks what it says."""
