"""Commands that edit and export a slot layer."""
