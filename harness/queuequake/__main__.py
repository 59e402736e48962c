from queuequake.cli import main

main()
