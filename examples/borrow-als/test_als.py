from borrow_als import Als

from borrow.testing import contract

TestAls = contract(Als, factors=8, iterations=5)
