"""The words of the generated shop. Every brand is made up."""

from typing import NamedTuple


class Category(NamedTuple):
    name: str
    price: float
    lasts: int = 0
    """Days until one is used up; 0 for what is bought once."""


DEPARTMENTS = {
    "Coffee and tea": [
        Category("Espresso Beans", 11, 24),
        Category("Loose Leaf Tea", 7, 30),
        Category("Filter Papers", 4, 45),
        Category("Hand Grinder", 48),
        Category("Teapot", 29),
        Category("Mug", 12),
    ],
    "Kitchen": [
        Category("Olive Oil", 13, 35),
        Category("Spice Blend", 5, 40),
        Category("Chef's Knife", 62),
        Category("Frying Pan", 44),
        Category("Chopping Board", 26),
        Category("Mixing Bowl", 17),
    ],
    "Garden": [
        Category("Plant Food", 8, 40),
        Category("Bird Seed", 9, 21),
        Category("Secateurs", 24),
        Category("Watering Can", 21),
        Category("Planter", 19),
        Category("Garden Gloves", 11),
    ],
    "Outdoors": [
        Category("Trail Bars", 10, 20),
        Category("Rucksack", 74),
        Category("Flask", 23),
        Category("Head Torch", 32),
        Category("Rain Jacket", 95),
        Category("Walking Socks", 14),
    ],
    "Home": [
        Category("Candle", 16, 35),
        Category("Throw", 54),
        Category("Table Lamp", 59),
        Category("Cushion", 22),
        Category("Vase", 25),
        Category("Picture Frame", 15),
    ],
    "Bath": [
        Category("Soap", 5, 25),
        Category("Shampoo", 9, 32),
        Category("Hand Cream", 8, 40),
        Category("Bath Towel", 27),
        Category("Bathrobe", 58),
        Category("Wash Bag", 20),
    ],
    "Stationery": [
        Category("Notebook", 9, 45),
        Category("Ink Cartridges", 5, 40),
        Category("Fountain Pen", 38),
        Category("Sketch Pad", 11),
        Category("Pencil Case", 14),
        Category("Desk Tray", 23),
    ],
    "Pets": [
        Category("Dog Food", 24, 20),
        Category("Dog Treats", 6, 18),
        Category("Dog Lead", 19),
        Category("Pet Bed", 52),
        Category("Feeding Bowl", 13),
        Category("Chew Toy", 8),
    ],
}

STYLES = ["classic", "rustic", "playful", "minimal"]
"""In a circle: each is nearest to the two beside it."""
RANGES = [
    ["Heritage", "Signature", "Original", "Regent", "Reserve"],
    ["Farmhouse", "Orchard", "Woodland", "Harvest", "Cottage"],
    ["Confetti", "Sunny", "Carnival", "Jamboree", "Rainbow"],
    ["Essential", "Pure", "Studio", "Nordic", "Everyday"],
]
"""The product ranges of each style."""
PITCHES = [
    "made the way it always has been",
    "made in small batches, with nothing polished away",
    "bright, cheerful and good as a gift",
    "plain, well made and nothing more",
]

BRAND_STARTS = [
    "Alder",
    "Bram",
    "Cald",
    "Dun",
    "Elm",
    "Fen",
    "Gars",
    "Hollin",
    "Kel",
    "Lark",
    "Marl",
    "Nether",
]
BRAND_ENDS = ["brook", "combe", "garth", "holt", "mere", "stow", "thwaite", "wick"]
COLOURS = ["black", "blue", "cream", "green", "grey", "ochre", "red", "white"]

VERDICTS = [
    ["Awful.", "A waste of money.", "Sent it back."],
    ["Disappointing.", "Not what I hoped for.", "I expected better."],
    ["It will do.", "Fine for the price.", "Neither good nor bad."],
    ["Pleased with it.", "Good value.", "Does the job well."],
    ["Love it.", "The best I have had.", "Excellent, and I would buy it again."],
]
"""What a review opens with, from one star to five."""
REMARKS = [
    ["feels cheap", "looks nothing like the picture", "arrived damaged"],
    ["is not quite as described", "feels a little cheap", "came late"],
    ["is much as described", "is smaller than I thought", "came on time"],
    ["is well made", "is just as described", "came quickly"],
    ["is beautifully made", "is better than the picture", "gets used every day"],
]
