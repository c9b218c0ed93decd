"""The logic of a build's stages and the files that they stage, with no import of Beam."""
