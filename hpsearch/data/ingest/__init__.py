"""The slow work is done here, once: files are parsed into stores, and those are split."""
