"""One node of Pearl's scheme. Read the files in this order.

``program``    the four lines that each node's task runs
``node``       the node: its table, its evidence, π(x), λ(x), and when it speaks
``message``    a π or λ message, and its form on the wire
``events``     what a task is woken by
``channels``   a task's inbox, and its channel to each neighbour
``mailbox``    the last message to and from each neighbour
``kernel``     the node's one way into the arithmetic, which is in ``rules.pearl``
``local``      the node's table and its π(x) and λ(x), read out as plain arrays
``lone``       making a node to run outside the simulator
``saving``     such a node as bytes
"""
