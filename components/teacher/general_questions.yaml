# Questions that suit almost any footage, for sft.rehearsal. Each group's questions share its options.
groups:
  - options: [red, orange, yellow, green, blue, purple, pink, brown, black, white, grey]
    questions:
      - What colour is the top of the person who is standing?
      - What colour is the wall behind the person?
      - What colour is the floor?
      - What colour are the trousers of the person walking past?
      - What colour is the largest piece of furniture?
      - What colour is the packaging on the shelf?
      - What colour is the door?
      - What colour is the thing in someone's hand?
      - What is the main colour of the background in the brightest scene?
  - options: [one, two, three, four, five, none]
    questions:
      - How many people are in the room?
      - How many people stand near each other?
      - How many chairs can be seen?
      - How many windows are there in the wall?
  - options: [walking, sitting, lying down, running, cooking, dancing, standing still, swimming, writing]
    questions:
      - What is the person in the middle of the picture doing?
      - What does the person near the furniture do?
      - What are the people in the distance doing?
  - options: [in a kitchen, in an office, in a bedroom, in a supermarket, on a street, in a park, on a beach, in a hall]
    questions:
      - Where are the people?
      - Where was the scene with the furniture filmed?
      - Where is the food kept?
      - Where does the scene in daylight take place?
  - options: [a table, a chair, a bed, a box, a lamp, a plant, a bag, a sign, a bicycle, a basket]
    questions:
      - What is next to the person?
      - What stands in the corner of the room?
      - What can be seen against the wall?
      - What is in front of the camera in the close-up?
      - Which object is on the ground?
  - options: [a coat, a t-shirt, a suit, a uniform, shorts, a sweater, an apron, jeans]
    questions:
      - What is the man wearing?
      - What does the person nearest to the camera wear?
  - options: [wood, metal, plastic, cardboard, cloth, stone, paper]
    questions:
      - What is the container made of?
      - What is the surface under the objects made of?
      - What material is the furniture?
  - options: [food, animals, vehicles, tools, people, toys, trees, machines]
    questions:
      - What lies in the pile?
      - What fills most of the close-up?
      - What is there outdoors?
  - options: [a man, a woman, a baby, a group of people, a horse, a robot]
    questions:
      - Who comes into the room?
      - Who is closest to the table?
  - options: [round, long and thin, square, flat, pointed]
    questions:
      - What shape are the things in the crate?
  - options: [on the left, on the right, in the middle, at the top, at the bottom]
    questions:
      - Where in the picture is the person?
      - Where in the picture is the label?
