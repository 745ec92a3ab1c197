from admission.main import main

main()
