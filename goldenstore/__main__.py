from goldenstore.cli import main

main()
