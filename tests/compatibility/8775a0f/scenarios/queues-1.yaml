queue: {name: postgres, lease: 300ms, fencing: off}
