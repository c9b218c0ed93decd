"""What a build's stages share: the plan, the staged files, and the ways to divide work."""
