"""`park adapt`: fine-tunes the slot network on drives that their own map labels."""
