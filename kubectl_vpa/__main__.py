from kubectl_vpa.main import main

main()
