"""Starting programs in sandboxes, with bubblewrap."""
