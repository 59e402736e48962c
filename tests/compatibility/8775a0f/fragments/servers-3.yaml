topology:
  replica: {}
  sentinel: {down-after-milliseconds: 500}
