"""A fake of the Google Cloud APIs that the plugin uses, with real SSH hosts behind its machines.

It checks every request and reply against Google's discovery documents.
"""
