"""The four experiments of the paper behind `sakia place`. docs/placement.md describes them."""
