"""The suite `kinds`: small problems on each kind of object, and healthy states that look like them."""
