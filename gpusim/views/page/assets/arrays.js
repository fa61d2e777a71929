"use strict";
function arrayCards() { return { touched: [], others: [] }; }
