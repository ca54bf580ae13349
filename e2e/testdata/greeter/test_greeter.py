import unittest

import greeter


class Greeting(unittest.TestCase):
    def test_says_hello(self):
        self.assertEqual(greeter.greeting("you"), "Hello, you")
