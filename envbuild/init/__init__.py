"""Turn a checkout into a recipe: readers -> claims -> merge -> versions -> recipe file."""
