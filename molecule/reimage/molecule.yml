---
# A reimage: over USB on the Jetsons, and by a network boot on the others.
scenario:
  name: reimage
