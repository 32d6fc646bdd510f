// Starts each part of the page. A part that must act on new content listens for "updated".

import { startActions } from "./actions.js";
import { startClocks } from "./clock.js";
import { startColors } from "./colors.js";
import { startControls } from "./controls.js";
import { startDrafts } from "./drafts.js";
import { startFragments } from "./fragments.js";
import { startLive } from "./live.js";
import { announceUpdate } from "./morph.js";
import { startNotifications } from "./notifications.js";
import { startReview } from "./review.js";
import { startScrolling } from "./scrolling.js";
import { startSettling } from "./settling.js";

startActions();
startClocks();
startColors();
startControls();
startDrafts();
startFragments();
startNotifications();
startReview();
startScrolling();
startSettling();
announceUpdate();
startLive();
