paper:
  kind: shortcuts
  title: The effect of the shortcuts
  caption: >-
    Each row that takes larger steps or bfloat16 (fast), beside the same members trained without
    them (true). The effect is their difference, and half the comparison's tolerance is allowed.
  tables: [table3, table4, table5, table6]
