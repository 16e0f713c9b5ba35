"""The fixed texts. Expectations and baselines rest on them, so a change needs a new dataset id."""

DATASET_ID = "nightowl-texts-v1"
SHORT_DATASET_ID = "nightowl-sentences-v1"

# Each refers back to its own beginning, which only working attention and positions can use.
TEXTS = (
    "The lighthouse on Marrow Point had three keepers: Ines, who tended the lamp, Oskar, who "
    "kept the log, and Pell, who rowed to the village for bread. One winter the bay froze, and "
    "Pell could not row. Ines kept the lamp burning, Oskar wrote down the thickness of the ice, "
    "and on the ninth day Pell walked across the frozen bay to the village and came back with "
    "bread for the three keepers of the lighthouse on Marrow Point.",
    "A baker has 7 trays, and each tray holds 12 rolls, so there are 7 * 12 = 84 rolls. She "
    "sells 59 of them before noon, which leaves 84 - 59 = 25 rolls. In the afternoon she bakes "
    "3 more trays, which is 3 * 12 = 36 rolls. Now she has 25 + 36 = 61 rolls. If she packs "
    "them in bags of 6, she fills 10 bags and has 1 roll left over.",
    "def running_mean(values):\n    total = 0.0\n    means = []\n"
    "    for count, value in enumerate(values, start=1):\n        total += value\n"
    "        means.append(total / count)\n    return means\n\n\n"
    "def running_max(values):\n    largest = None\n    maxima = []\n    for value in values:\n"
    "        if largest is None or value > largest:\n            largest = value\n"
    "        maxima.append(largest)\n    return maxima\n",
    "When water is heated, its molecules move faster. At the boiling point they have enough "
    "energy to leave the liquid and become a gas. High on a mountain the air pressure is lower, "
    "so water boils at a lower temperature, and food takes longer to cook. A pressure cooker "
    "does the opposite: it raises the pressure, so water boils at a higher temperature, and food "
    "cooks in less time.",
    '{"station": "north", "readings": [{"hour": 1, "celsius": 4.5, "wind": "west"}, '
    '{"hour": 2, "celsius": 4.1, "wind": "west"}, {"hour": 3, "celsius": 3.8, "wind": "calm"}, '
    '{"hour": 4, "celsius": 3.2, "wind": "calm"}, {"hour": 5, "celsius": 3.0, "wind": "east"}]}',
    "Customer: I ordered a blue kettle last Tuesday, but a red toaster arrived.\n"
    "Clerk: I am sorry about that. May I have your order number?\n"
    "Customer: It is 48213.\n"
    "Clerk: Thank you. Order 48213 is for one blue kettle. We will collect the red toaster "
    "tomorrow and bring the blue kettle at the same time.\n"
    "Customer: Tomorrow is fine. Thank you for your help.",
    "To make a simple soup, chop one onion, two carrots and three potatoes. Fry the onion in a "
    "little oil until it is soft. Add the carrots and the potatoes, cover them with water, and "
    "simmer for twenty minutes. When the carrots and the potatoes are tender, add salt and "
    "pepper, and serve the soup with bread.",
    "Monday: the train leaves at 08:15 and arrives at 09:40.\n"
    "Tuesday: the train leaves at 08:15 and arrives at 09:40.\n"
    "Wednesday: the train leaves at 08:30 and arrives at 09:55.\n"
    "Thursday: the train leaves at 08:15 and arrives at 09:40.\n"
    "Friday: the train leaves at 07:50 and arrives at 09:15.",
    "Le matin, Claire ouvre la petite librairie au coin de la rue. Elle range les livres, "
    "prépare du café et attend les premiers clients. Le soir, Claire ferme la petite librairie "
    "et rentre chez elle à pied, avec un livre sous le bras.",
    "Owls hunt at night. Their large eyes gather what little light there is, and their ears are "
    "set at different heights, so that a sound reaches one ear slightly before the other. The "
    "soft edges of their feathers make their flight almost silent. A mouse in the grass hears "
    "nothing, while the owl hears the mouse from far across the field.",
    "SELECT customers.name, COUNT(orders.id) AS order_count\nFROM customers\n"
    "JOIN orders ON orders.customer_id = customers.id\nWHERE orders.status = 'shipped'\n"
    "GROUP BY customers.name\nHAVING COUNT(orders.id) > 5\nORDER BY order_count DESC;\n",
    "The code for the green door is 7391. The code for the yellow door is 2068. The code for "
    "the black door is 5514. Mara wanted to open the yellow door, so she typed 2068. Then she "
    "came to the green door and typed 7391. Last of all she reached the black door, typed 5514, "
    "and stepped out into the garden.",
)

# These fit a context of 64 tokens, which the load checks of large models use.
SHORT_TEXTS = (
    "The sun rises in the east and sets in the west, and the days are longer in summer than in "
    "winter.",
    "One, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve.",
    "Tom has a dog and Ann has a cat. Tom walks his dog every day, and Ann feeds her cat.",
    "Water freezes when it is very cold and boils when it is very hot.",
)

# To continue, with 32 tokens or so.
PROMPTS = ("The days of the week are Monday, Tuesday,", "Once upon a time, there was a")
