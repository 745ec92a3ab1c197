from updater.main import main

main()
