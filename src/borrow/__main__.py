from borrow.cli import main

main()
