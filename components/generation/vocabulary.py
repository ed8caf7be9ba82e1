"""The English words from which the guided writer makes questions and wrong options.

In each category, the words of one line could be taken for each other, so none of them is ever a
wrong option for another. Only a line's first word is offered as a wrong option at all.
"""

import random
import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Category:
    kind: str
    singular: str
    plural: str
    """With `singular`, what takes the place of one of its words in a question."""
    lines: str

    @cached_property
    def _groups(self) -> list[list[str]]:
        return [line.strip().split(", ") for line in self.lines.strip().splitlines()]

    @cached_property
    def pattern(self) -> str:
        """A regular expression for any of its words. The longest wins."""
        terms = sorted(
            {term for group in self._groups for term in group}, key=lambda t: (-len(t), t)
        )
        return f"(?:{'|'.join(map(re.escape, terms))})"

    def wrong_options(self, answer: str, caption: str) -> list[str]:
        """The words, shuffled, that are neither like the answer nor named in the caption."""
        named = {answer, *re.findall(rf"\b({self.pattern})(?:e?s)?\b", caption.lower())}
        like = {term for group in self._groups if answer in group for term in group}
        firsts = dict.fromkeys(group[0] for group in self._groups)
        unlike = [term for term in firsts if term not in like | named]
        return random.Random(f"{answer} {caption}").sample(unlike, len(unlike))


COLOURS = Category(
    "colour",
    "",
    "",
    """
    white, grey, gray, silver, beige, cream
    grey, gray, black, silver
    black, navy, brown
    blue, navy, teal, turquoise, purple, green
    blue, grey, gray, silver, black
    green, teal, turquoise, yellow
    red, orange, pink, purple, brown
    yellow, orange, gold, beige, cream, brown
    brown, beige, gold
    """,
)
NUMBERS = Category("count", "", "", "two\nthree\nfour\nfive\nsix")
POSTURES = Category(
    "action",
    "",
    "",
    """
    walking, standing, running, dancing
    sitting, crouching, kneeling, squatting, bending
    lying, laying, sleeping, crawling
    jumping, dancing, running
    climbing
    kneeling, crouching, squatting, bending, crawling
    """,
)
PLACES = Category(
    "place",
    "place",
    "places",
    """
    classroom, lecture hall, office, meeting room, conference room, library, laboratory
    office, lobby, waiting room, hallway, corridor, hospital
    kitchen, restaurant, cafe, bar, dining room
    bedroom, living room, hotel room
    warehouse, factory, construction site, workshop, garage, industrial building
    shop, store, grocery store, supermarket, market, shopping mall, retail store
    street, city street, road, highway, sidewalk, parking lot, car park, intersection, bridge
    park, garden, field, grassy field, forest, playground, courtyard, farm
    gym, stadium, tennis court, basketball court
    station, train station, airport
    beach, harbor, lake
    """,
)
FLOORS = Category(
    "floor", "", "", "wooden, wood, hardwood\ntiled, tile, stone, marble\ncarpeted\nconcrete, stone"
)
CLOTHES = Category(
    "clothing",
    "",
    "",
    """
    helmet, hard hat, cap, baseball cap, hat, beanie, headscarf, scarf, tie, apron, dress, skirt
    jacket, coat, raincoat, suit, blazer, hoodie, sweater, shirt, t-shirt, vest, safety vest
    blouse, uniform, clothes, clothing, outfit, trousers, pants, jeans, shorts, shoe, glove
    """,
)
FIXTURES = Category(
    "fixture",
    "",
    "",
    "wall, door, gate, fence, pillar, roof, curtain, rug, carpet, blanket, pillow, flower",
)
"""Of these two, only the colours are asked for. Several are in view, so none is surely absent."""
THINGS = (
    Category(
        "animal",
        "animal",
        "animals",
        """
        dog, puppy, wolf, fox
        cat, kitten, tiger, lion, leopard
        horse, pony, donkey, zebra, deer
        cow, bull, calf, buffalo
        sheep, lamb, goat
        bird, duck, goose, chicken, pigeon, parrot, owl, penguin
        rabbit, hare, squirrel, hamster
        pig
        monkey, gorilla
        fish, shark, dolphin, whale
        bear, panda
        """,
    ),
    Category(
        "vehicle",
        "vehicle",
        "vehicles",
        """
        car, suv, taxi, van, minivan, police car, sedan, hatchback
        bicycle, bike, scooter
        motorcycle, motorbike, scooter, moped, bike
        bus, tram, van, train
        truck, lorry, van, pickup truck, trailer
        tractor, forklift, excavator, crane
        boat, ship, yacht, canoe
        """,
    ),
    Category(
        "furniture",
        "piece of furniture",
        "pieces of furniture",
        """
        bed, mattress, cot, couch, sofa
        chair, armchair, stool, office chair
        table, desk, counter, workbench, shelf, stool
        sofa, couch, armchair, bench
        bench, table, bed
        wardrobe, cabinet, cupboard, shelf, bookshelf, dresser
        piano
        """,
    ),
    Category(
        "object",
        "object",
        "objects",
        """
        bottle, water bottle, jar, vase, can
        cup, mug, bowl, jar
        book, notebook, newspaper, box, package, tablet
        phone, smartphone, cell phone, tablet, remote control
        laptop, computer, tablet, keyboard, monitor, television, whiteboard
        bag, backpack, handbag, suitcase, basket, box, package
        clock, watch
        umbrella
        ball, balloon
        hammer, wrench, screwdriver, drill, knife
        bolt, screw, nail
        lamp, candle
        guitar, violin
        ladder, tripod
        """,
    ),
    Category(
        "food",
        "piece of food",
        "pieces of food",
        """
        apple, pear, peach, tomato
        banana
        lemon, lime, grapefruit, tangerine, citrus fruit
        melon, watermelon, pumpkin, squash, mango, papaya
        grape, plum, cherry, strawberry
        carrot
        pepper, bell pepper, tomato
        cucumber, zucchini, leek, asparagus, eggplant
        potato, onion, beet, ginger, garlic, kiwi
        cabbage, lettuce, broccoli
        mushroom
        sandwich, burger, loaf
        pizza, pie, pancake
        cake, cookie, muffin, pie
        egg
        """,
    ),
)
PERSON = (
    r"(?:m[ae]n|wom[ae]n|person|people|boys?|girls?|child(?:ren)?|lady|guy|workers?|students?"
    r"|cyclists?|players?|shoppers?|customers?|pedestrians?)"
)
PHRASE_END = (
    r"(?=\.|,|$| (?:a|an|the|is|are|has|have|and|or|that|which|while|as|with|of|to|in|on|at|by"
    r"|near|next|from|under|over|above|below|behind|beside|against|through|down|up|across|along"
    r"|around|into|inside|outside|for|towards?|past|visible|rides?|walks?|stands?|sits?|lies?"
    r"|holds?|wears?|looks?|drives?|runs?|hangs?|leans?|shows?"
    r"|(?!building|ceiling|railing|clothing|painting|parking)\w{2,}ing"
    r"|(?!striped|tiled|colou?red|sleeved|painted)\w{3,}ed)\b)"
)
"""Looks ahead for what follows a noun phrase: punctuation, a small word or a verb."""
