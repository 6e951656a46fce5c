"""What the framework layers share. Users import ringrun or one of those layers instead."""
