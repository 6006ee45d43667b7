"""The slow work that is done once: parsing files into stores, and splitting those."""
