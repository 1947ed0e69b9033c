"""Kernel logs as people save and paste them. What a message means is left to the parser that the modules use."""
