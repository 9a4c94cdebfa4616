# The sentences of the SLURP sample. A sentence is an opening, a pattern with its {slots} filled, and a closing.
openings: ["", "", "", "please", "hey", "okay", "assistant"]
closings: ["", "", "", "", "please", "thanks"]

slots:
  time: [six am, seven thirty, eight fifteen, noon, five pm, nine o'clock, midnight, ten am]
  date: [today, tomorrow, monday, tuesday, friday, saturday, next week, this weekend]
  place_name: [london, paris, chicago, tokyo, new york, madrid, boston, san diego]
  house_place: [kitchen, bedroom, hallway, garage, living room, office]
  color_type: [red, blue, green, yellow, purple, warm white]
  music_genre: [jazz, rock, classical, country, hip hop, reggae]
  relation: [mother, father, sister, brother, manager, doctor]
  event_name: [meeting, dinner, interview, birthday party, yoga class, concert]
  food_type: [pizza, sushi, noodles, pancakes, tomato soup, fried chicken]
  list_name: [shopping, holiday, reading, garden, homework]
  news_topic: [sports, politics, science, business, technology]
  transport_type: [train, bus, ferry, flight]

intents:
  alarm_set:
    - wake me at {time}
    - set an alarm for {time}
    - i need an alarm {date} at {time}
  alarm_remove:
    - cancel my {time} alarm
    - delete the alarm for {date}
    - i don't need the {time} alarm
  alarm_query:
    - which alarms are on
    - do i have an alarm {date}
    - list my alarms for {date}
  audio_volume_up:
    - make it louder
    - raise the volume in the {house_place}
    - i can't hear the speaker
  audio_volume_down:
    - make it quieter
    - lower the volume in the {house_place}
    - that is much too noisy
  calendar_set:
    - add the {event_name} to my calendar
    - schedule the {event_name} for {date}
    - put in the {event_name} with my {relation}
  calendar_query:
    - when is the {event_name}
    - what are my plans {date}
    - am i busy {date} at {time}
  calendar_remove:
    - call off the {event_name}
    - clear my calendar for {date}
    - drop the {event_name} with my {relation}
  cooking_recipe:
    - how do i cook {food_type}
    - find a recipe for {food_type}
    - teach me to make {food_type}
  datetime_query:
    - what time is it in {place_name}
    - what is the date {date}
    - tell me the hour
  email_sendemail:
    - write to my {relation}
    - send my {relation} an email
    - email my {relation} about the {event_name}
  email_query:
    - check my inbox
    - any mail from my {relation}
    - did my {relation} reply {date}
  iot_hue_lighton:
    - light up the {house_place}
    - switch on the {house_place} lamp
    - it's too dark in the {house_place}
  iot_hue_lightoff:
    - lights out in the {house_place}
    - shut off the {house_place} lamp
    - kill all the lights
  iot_hue_lightchange:
    - change the lights to {color_type}
    - make the {house_place} {color_type}
    - i want {color_type} light in the {house_place}
  iot_cleaning:
    - vacuum the {house_place}
    - start the cleaning robot
    - clean the {house_place} at {time}
  lists_createoradd:
    - start a new {list_name} list
    - add {food_type} to my list
    - create a list called {list_name}
  lists_query:
    - read out my {list_name} list
    - what is on the {list_name} list
    - which lists do i have
  news_query:
    - give me the {news_topic} headlines
    - any {news_topic} news {date}
    - what's happening in {place_name}
  play_music:
    - play some {music_genre}
    - let's listen to {music_genre}
    - put {music_genre} on in the {house_place}
  takeaway_order:
    - order {food_type} for me
    - get {food_type} delivered at {time}
    - i'd like {food_type} to take away
  transport_ticket:
    - book a {transport_type} to {place_name}
    - buy a {transport_type} ticket for {date}
    - reserve a seat on the {time} {transport_type}
  transport_taxi:
    - call me a taxi
    - get a cab for {time}
    - send a taxi for my {relation}
  weather_query:
    - will it rain {date}
    - how cold is it in {place_name}
    - the forecast for {place_name} {date}
