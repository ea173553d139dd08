from dpops.cli import main

main()
