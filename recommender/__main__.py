from recommender.main import main

main()
