"""The suite `mutants`: seeded, random slips in any application's manifests, shipped among innocent edits."""
