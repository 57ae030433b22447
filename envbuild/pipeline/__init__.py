"""This package joins the others into builds.

- `commands/` has the work behind each command. Start with `commands/make.py`.
- `steps/` has one module for each step. `make` runs them in this order:

      plan - lock - download - compile - layers - audit - bundle - smoke - outputs

The steps up to the lock get a `Request` (`request.py`). The later ones, which `from_lock.py` runs,
get a `Build` (`build.py`), and read neither the recipe nor the catalog.
"""
