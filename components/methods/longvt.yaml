# LongVT (arXiv 2511.20785): skims the video, crops a window, and learns from its own best rollouts.
tools: [crop_video]
phases: [sft, rl, rft]
rewards: {graded_accuracy: 1.0, capped_format: 1.0, iou: 1.0}
drop_agreed: true
observation_role: user

prompts:
  brief:
    found_label: ""
    observation: "<tool_response>$frames</tool_response>"
    error: "<tool_response>$error</tool_response>"
    go_on: ""
    last_turn: ""

  full:
    system: |-
      You answer questions about a long video, of which you are shown a coarse preview. Skim it,
      decide where the evidence is, and look at that stretch closely. If it was the wrong one, try
      another. You may call this tool up to $max_searches times:
      <tools>
      $tools
      </tools>
      Begin every turn with short reasoning inside <think></think>. Follow it with exactly one
      action, either a call:
      <tool_call>{"name": "crop_video", "arguments": {"start_time": 0, "end_time": 10}}</tool_call>
      or your final answer:
      <answer>...</answer>
    question: |-
      $frames
      These frames preview a video that lasts $duration seconds.$timing
      $question
      Crop the stretch that holds the evidence, then answer in as few words as you can.
    found_label: ""
    observation: "<tool_response>\n$frames\nThe crop is done.\n</tool_response>"
    error: "<tool_response>\n$error\n</tool_response>"
    go_on: ""
    last_turn: ""
