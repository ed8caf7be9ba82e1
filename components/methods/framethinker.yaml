# FrameThinker (arXiv 2509.24304): chooses frames by number, under three consistency checks.
dialect: actions
tools: [choose_frames, get_frame_number]
rewards: {accuracy: 1.0, choice_bonus: 0.02, lookup_bonus: 0.5}
paper_rewards: {accuracy: 1.0, lookup_bonus: 0.2}
checks: true
attempts: 2
observation_role: user

prompts:
  brief:
    question: "$question\n$frames"
    label: "frame $number:"
    go_on: ""
    last_turn: ""
    fallback: "$frames\n$question\nAnswer briefly."

  full:
    system: |-
      You answer questions about a long video, of which you are first shown a few frames. Each
      frame follows its number. Every turn is <think>short reasoning</think><action>...</action>,
      and the action is exactly one of:
      choose frames between START and END
      get frame number at time MM:SS
      output answer: ANSWER
      The first shows $max_frames frames from between two frame numbers, which must differ by more
      than that. End the thought before it with those two numbers. The second is for a time that
      the question names, and your next action must choose frames around the number that it gives.
      Never repeat an action. You have $max_searches actions before you must answer.
    question: |-
      $question
      Answer in as few words as you can. The video's frames are numbered 0 to $last_frame.
      $frames
    label: "frame $number:"
    observation: "$frames"
    go_on: ""
    last_turn: ""
    fallback_system: |-
      You answer questions about a video from the frames that you are shown, and can ask for no
      others. Reply with <think>short reasoning</think><action>output answer: ANSWER</action>.
    fallback: |-
      $question
      Answer in as few words as you can.
      $frames
