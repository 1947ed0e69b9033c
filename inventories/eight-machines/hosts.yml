---
# Five Thors on a switch, two Sparks cabled to each other, and an Orin on a bench. Copy it and put in your own names.
all:
  children:
    thors:
      hosts:
        thor-[1:5]:
      vars:
        fleethealth_links:
          switch-25g: [mgbe0_0]
    sparks:
      hosts:
        spark-[1:2]:
      vars:
        fleethealth_links:
          cable-200g: [enp1s0f0np0]
    orins:
      hosts:
        orin-nx-1:
      vars:
        fleethealth_links:
          bench: [enP8p1s0]
